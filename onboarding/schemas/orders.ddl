order_id STRING,
customer_id INT,
sku STRING,
quantity INT,
unit_price DECIMAL(8,2),
status STRING,
ordered_at TIMESTAMP
