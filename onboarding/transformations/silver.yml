- target_table: customers
  select_exp:
    - customer_id
    - trim(name) AS name
    - lower(email) AS email
    - city
    - operation
    - changed_at

- target_table: products
  select_exp: [sku, name, category, price, revision, discontinued]

- target_table: orders
  select_exp:
    - order_id
    - customer_id
    - upper(sku) AS sku
    - quantity
    - CAST(quantity * unit_price AS DECIMAL(10,2)) AS amount
    - to_date(ordered_at) AS order_date
  where_clause:
    - status = 'placed'

- target_table: returns
  select_exp:
    - order_id
    - upper(sku) AS sku
    - CAST(quantity * unit_price AS DECIMAL(10,2)) AS refund
  where_clause:
    - status = 'returned'
