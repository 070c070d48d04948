"""Execute the notebooks, and stop at the first error."""

import argparse
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient

NOTEBOOK_DIRECTORY = Path(__file__).parent


def execute_notebook(path: Path, save_outputs: bool) -> None:
    """Run the notebook at `path`, and write its outputs back to it if `save_outputs` is true."""
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(notebook, timeout=600, record_timing=False)
    client.execute(cwd=NOTEBOOK_DIRECTORY)
    if not save_outputs:
        return
    for cell in notebook.cells:
        # Progress bars and warnings depend on the machine, so they are not stored.
        for output in list(cell.get("outputs", [])):
            if output.get("name") == "stderr":
                cell.outputs.remove(output)
    notebook.metadata.language_info = {"name": "python"}
    nbformat.write(notebook, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="default: all of them")
    parser.add_argument("--save", action="store_true", help="write the outputs and PDFs")
    options = parser.parse_args()
    os.environ.pop("MPLBACKEND", None)  # any backend but the default would drop the figures
    with TemporaryDirectory() as temporary_directory:
        if not options.save:
            os.environ["KPLS_FIGURES"] = temporary_directory
        for path in options.notebooks or sorted(NOTEBOOK_DIRECTORY.glob("*.ipynb")):
            start = time.perf_counter()
            execute_notebook(path, save_outputs=options.save)
            print(f"{path.name}: {time.perf_counter() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
