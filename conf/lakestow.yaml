# yaml-language-server: $schema=lakestow.schema.json
# An example project. Only project, landing.path, landing.producer and storage.path are required.
project: sales

landing:
  path: landing            # relative paths start at this file's folder
  producer: replicate

storage:
  path: storage
  database: sales          # needed for Hive formats

exclude_tables: ["tmp_%"]
sensitive_columns: [customers.ssn]

tables:
  orders:
    source_table: SALES.ORDERS
    keys: [id]
    columns: {amount: "decimal(12,2)"}
    keep: [current, history]
    partition: {column: ordered_at, length: 1mo}
  audit:                   # a Hive table of tab-separated text
    format: textfile
    text: {field_delimiter: "\t", null_value: "@"}
  rates:                   # a folder of plain CSV files, beside the replicated tables
    landing: {producer: files, path: rates}
    keys: [currency]
    order_by: [valid_on]
    columns: {rate: "decimal(18,8)", valid_on: date}
