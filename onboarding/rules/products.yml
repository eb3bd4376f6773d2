expect_or_drop:
  price_is_positive: price IS NULL OR price > 0
