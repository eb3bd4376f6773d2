CREATE OR REFRESH MATERIALIZED VIEW stock_value (CONSTRAINT has_value EXPECT (value IS NOT NULL))
AS SELECT s.sku, s.on_hand * p.price AS value
FROM bronze.stock AS s LEFT JOIN bronze.prices AS p ON s.sku = p.sku
WHERE s.__END_AT IS NULL;
