# An example project. Only project, landing.path, landing.producer and storage.path are required.
project: sales

landing:
  path: landing            # relative paths start at this file's folder
  producer: replicate

storage:
  path: storage

exclude_tables: ["tmp_%"]
sensitive_columns: [customers.ssn]

tables:
  orders:
    source_table: SALES.ORDERS
    keys: [id]
    columns: {amount: "decimal(12,2)"}
  rates:                   # a folder of plain CSV files, beside the replicated tables
    landing: {producer: files, path: rates}
    keys: [currency]
    order_by: [valid_on]
    columns: {rate: "decimal(18,8)", valid_on: date}
