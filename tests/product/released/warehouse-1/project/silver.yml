- target_table: customers
  select_exp: [id, upper(city) AS city, seq]
