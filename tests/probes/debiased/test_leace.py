from clipdebias.probes import LEACE, LinearProbe


def test_leace_leaves_nothing_linear_of_the_attribute(planted):
    test = planted.test
    erased = LEACE(C=1).fit(test.X, test.y, attribute=test.attribute).erase(test.X)
    for X, low, high in (erased, 0, 0.53), (test.X, 0.99, 1):
        assert low <= LinearProbe(C=1).fit(X, test.attribute).score(X, test.attribute) <= high
