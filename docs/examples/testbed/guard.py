import json
import sys

if any("/migrations/" in path for path in json.load(sys.stdin)["paths"]):
    print("Migrations are generated. Change the model instead.")
    sys.exit(2)
