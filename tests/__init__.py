import pytest

pytest.register_assert_rewrite("tests.example_on_workspace", "tests.sandbox", "tests.standin")
