expect:
  is_small: quantity < 10
expect_or_quarantine:
  is_positive: quantity > 0
