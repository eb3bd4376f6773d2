expect:
  fits_schema: _rescued_data IS NULL
expect_or_fail:
  has_order_id: order_id IS NOT NULL
