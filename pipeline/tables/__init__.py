"""Reading and writing CSV, JSON, workbooks and files of lines."""
