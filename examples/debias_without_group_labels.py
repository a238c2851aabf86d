"""Fit a classifier that ignores the background, given class labels alone."""

from clipdebias import DebiasedProbe, Encoder, LinearProbe, group_report
from clipdebias.datasets.planted import shapes_on_photos

train, test = shapes_on_photos(200, 0.97, seed=0), shapes_on_photos(120, 0.5, seed=2)
clip = Encoder("ViT-B-32", "openai")
parts, X_test = clip.separate(train.images, subject="shape"), clip.images(test.images)

plain = LinearProbe().fit(parts.whole, train.label)
debiased = DebiasedProbe().fit(parts.whole, train.label, background=parts.background)
for probe in plain, debiased:
    print(group_report(test.label, probe.predict(X_test), attribute=test.background), end="\n\n")
