import sys

from t2rd_cli.main import main

if __name__ == "__main__":
    sys.exit(main())
