order_id BIGINT,
customer_id BIGINT,
order_date DATE,
country STRING,
quantity INT,
unit_price DECIMAL(10, 2)
