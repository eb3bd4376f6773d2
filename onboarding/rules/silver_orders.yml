# With the lakeflow engine these describe good rows. A row that breaks any moves to quarantine.
expect_or_quarantine:
  quantity_is_positive: quantity > 0
  has_sku: sku IS NOT NULL
