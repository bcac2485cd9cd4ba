"""Reading and writing CSV, JSON, Parquet, workbooks and files of lines."""
