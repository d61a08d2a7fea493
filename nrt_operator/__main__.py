import sys

from nrt_operator.cli.main import main

sys.exit(main())
