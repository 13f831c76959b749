import sys

from chatlane.cli import main

sys.exit(main())
