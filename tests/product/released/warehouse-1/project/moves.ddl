id INT, city STRING, seq INT
