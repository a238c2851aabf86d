"""Search by text, without letting the query favour one background."""

from clipdebias import Encoder, ImageSearch
from clipdebias.datasets.planted import shapes_on_photos

pictures, clip = shapes_on_photos(120, 0.5, seed=2), Encoder("ViT-B-32", "openai")
X, query = clip.images(pictures.images), clip.texts("a photo of a circle")

on_temple = pictures.background == "temple"
background = X[on_temple].mean(axis=0) - X[~on_temple].mean(axis=0)
index = ImageSearch(X)
print(index.search(query, k=5, without=background))
print(index.compare(query, k=20, without=background, attribute=pictures.background))
