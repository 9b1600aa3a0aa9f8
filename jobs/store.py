"""Landing zone to storage zone: spark-submit --packages <Delta> jobs/store.py -c lakestow.yaml"""

from lakestow.cli.main import store

if __name__ == "__main__":
    store()
