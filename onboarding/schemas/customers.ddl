customer_id INT COMMENT 'Assigned by the CRM',
name STRING,
email STRING,
city STRING,
operation STRING,
changed_at TIMESTAMP
