"""What runs beside Spark. It needs only pyspark, so it can ship as source."""
