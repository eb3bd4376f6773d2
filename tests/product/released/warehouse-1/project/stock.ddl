sku STRING, on_hand INT
