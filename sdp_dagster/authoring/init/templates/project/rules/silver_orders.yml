# Each rule describes good rows, and is an asset check.
expect_or_fail:
  has_order_id: order_id IS NOT NULL
expect_or_quarantine:
  has_customer_id: customer_id IS NOT NULL
  quantity_is_positive: quantity > 0
