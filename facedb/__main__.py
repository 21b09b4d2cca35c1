from facedb.cli import main

raise SystemExit(main())
