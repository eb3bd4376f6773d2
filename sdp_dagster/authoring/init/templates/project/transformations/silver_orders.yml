- target_table: silver_orders
  select_exp:
    - order_id
    - customer_id
    - order_date
    - upper(country) AS country
    - quantity
    - quantity * unit_price AS amount
