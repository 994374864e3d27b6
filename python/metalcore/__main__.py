import sys

from metalcore.cli import main

sys.exit(main())
