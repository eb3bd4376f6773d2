sku STRING, price INT, seq INT
