"""Audit a table of images, then apply the classifier that the audit saved."""

from pathlib import Path
from tempfile import TemporaryDirectory

from clipdebias import audit, load_classifier
from clipdebias.datasets.planted import save_demo_folder

with TemporaryDirectory() as folder:
    table = save_demo_folder(folder)  # with the columns path, label, attribute and split
    print(audit(table, Path(folder, "audit")))

    classifier = load_classifier(Path(folder, "audit"))
    new_images = [Path(folder, "circle/test-118.jpg"), Path(folder, "square/test-119.jpg")]
    print(classifier.predict(new_images))
