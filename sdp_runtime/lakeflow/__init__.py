"""Declares tables to Lakeflow. `dataset` and `deployment` need no PySpark, so the deployer shares them."""
