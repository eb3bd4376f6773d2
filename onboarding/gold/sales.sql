CREATE OR REFRESH MATERIALIZED VIEW daily_sales (
  CONSTRAINT has_category EXPECT (category IS NOT NULL)
)
COMMENT 'Revenue per day and product category.'
AS SELECT
  o.order_date,
  p.category,
  COUNT(DISTINCT o.order_id) AS orders,
  CAST(SUM(o.amount) AS DECIMAL(12,2)) AS revenue
FROM silver.orders AS o
LEFT JOIN silver.products AS p ON o.sku = p.sku
GROUP BY o.order_date, p.category;
