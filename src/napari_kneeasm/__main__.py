"""`python -m napari_kneeasm` is the kneeasm command."""

from napari_kneeasm.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
