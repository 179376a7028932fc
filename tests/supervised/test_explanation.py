import numpy as np
import pytest
from scipy import ndimage

from ssl_dask import InputError, SSLClassifier, build_atlas, compute_fields, read_cohort
from ssl_dask.anatomy.generated import generate_heart
from ssl_dask.anatomy.generated.heart import _write_subject

from .toys import hearts, noise

PRESETS = pytest.mark.parametrize("preset", ["default", "paper"])
LABELS = np.repeat(["NOR", "DCM", "HCM"], 8)
TRAIN, TEST = hearts(LABELS, 0), hearts(LABELS, 1)
LESION_ANGLES = (0, 90, 180, 270)


@pytest.fixture(scope="module")
def infarcts(tmp_path_factory):
    """Registered generated hearts: 20 to train on, and 4 with an infarct at a known angle."""
    folder = tmp_path_factory.mktemp("infarcts")
    training = [generate_heart(label, seed) for label in ("NOR", "MINF") for seed in range(10)]
    planted = [generate_heart("MINF", 100 + angle, lesion_angle=angle) for angle in LESION_ANGLES]
    for number, heart in enumerate(training + planted):
        _write_subject(folder / f"patient{number:03d}", heart)
    cohort = read_cohort(folder)
    atlas = build_atlas(cohort[:3], learn_tissues=False)
    fields = compute_fields(cohort, atlas, folder / "fields.zarr").load()
    return fields[:20], fields[20:]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"kernel": "rbf", "layers": 4},
        {"preset": "paper"},
        {"preset": "paper", "layers": 2, "interlace": False},
    ],
)
@pytest.mark.parametrize("atlas", [True, False])
def test_the_parts_add_up_to_the_decision(settings, atlas):
    train, test = (TRAIN, TEST[9:10]) if atlas else (TRAIN.values, TEST.values[9:10])
    model = SSLClassifier(**settings).fit(train, LABELS)
    why = model.explain(test)
    assert (why.label, why.against) == ("DCM", ("HCM", "NOR"))
    assert why.probability == pytest.approx(model.predict_proba(test).max(), abs=1e-4)
    assert abs(why.score - why.baseline) > 0.5
    assert abs(why.error) < 1e-3
    for parts in (why.by_layer, why.by_channel, why.by_phase, why.by_region):
        assert parts.sum() == pytest.approx(float(why.evidence.sum()), abs=1e-3)
    assert why.evidence.dims == ("x", "y", "z", "phase")
    assert ("lv_edv_ml" in why.by_index) == (atlas and "preset" not in settings)


def test_fine_fields_are_coarsened_and_explained_on_their_own_grid():
    train, test = (
        fields.isel(z=np.arange(35) // 6).assign_coords(z=np.arange(35) * 10 / 6)
        for fields in (TRAIN, TEST)
    )
    model = SSLClassifier(indices=False).fit(train)
    assert model.saab_.field_shape_[3] <= 18
    assert model.score(test, LABELS) > 0.9
    why = model.explain(test[9])
    assert why.evidence.shape == test.shape[2:]
    assert abs(why.error) < 1e-3


@PRESETS
def test_evidence_lies_in_the_phase_and_place_that_differ(preset):
    y = np.repeat([0, 1], 15)
    fields = 0.3 * noise(y, 0, (16, 16, 8))
    fields[y == 1, 1, 9:14, 2:7, 2:6, 1] += 2
    model = SSLClassifier(preset).fit(fields[:-1], y[:-1])
    why = model.explain(fields[-1:])
    probability = model.predict_proba(fields[-1:])[0, 1]
    assert why.score == pytest.approx(np.log(probability / (1 - probability)), abs=1e-3)
    assert why.evidence[8:15, 1:8, :, 1].sum() > 0.6 * why.evidence.sum() > 0


@PRESETS
def test_removing_the_top_regions_lowers_the_score_more_than_removing_random_ones(preset, infarcts):
    train, planted = infarcts
    model = SSLClassifier(preset, layers=2, indices=False).fit(train)
    subject = planted[:1]
    blocks = model.explain(subject, "MINF").evidence.sum(("z", "phase")).coarsen(x=8, y=8).sum()
    in_heart = np.flatnonzero((subject.tissue > 0).any(("z", "phase")).coarsen(x=8, y=8).max())
    rng = np.random.default_rng(0)

    def probability_without(chosen):
        removed = np.isin(np.arange(blocks.size), chosen).reshape(blocks.shape)
        kept = 1 - ndimage.gaussian_filter(np.kron(removed, np.ones((8, 8))), 3)
        return model.predict_proba(subject * kept[:, :, None, None])[0, 0]

    top = probability_without(np.argsort(blocks.values, axis=None)[-8:])
    random = [probability_without(rng.choice(in_heart, 8, replace=False)) for _ in range(10)]
    assert top < min(*random, probability_without([]))


def test_the_map_finds_a_planted_lesion(infarcts):
    train, planted = infarcts
    model = SSLClassifier().fit(train)
    for angle, subject in zip(LESION_ANGLES, planted, strict=True):
        evidence = model.explain(subject, "MINF").evidence
        wall = evidence.where(evidence.tissue == 2, 0).sum(("z", "phase"))
        pull = (wall * np.exp(1j * np.angle(wall.x + 1j * wall.y))).sum()
        miss = np.angle(complex(pull) * np.exp(-1j * np.radians(angle)), deg=True)
        assert abs(miss) < 45


def test_any_two_classes_can_be_contrasted_and_names_stay_text():
    model = SSLClassifier().fit(TRAIN, [f"<{label}>" for label in LABELS])
    one, other = model.explain(TEST[9], "<DCM>", "<NOR>"), model.explain(TEST[9], "<NOR>", "<DCM>")
    np.testing.assert_allclose(one.evidence, -other.evidence, atol=1e-6)
    assert "&lt;DCM&gt;" in one._repr_html_()
    assert "<DCM>" not in one._repr_html_()
    with pytest.raises(InputError, match="classes among"):
        model.explain(TEST[9], "MINF")
    with pytest.raises(InputError, match="one subject"):
        model.explain(TEST)
