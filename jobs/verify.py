"""Compare the tables with their landing files: spark-submit --packages <Delta> jobs/verify.py -c lakestow.yaml"""

from lakestow.cli.main import verify

if __name__ == "__main__":
    verify()
