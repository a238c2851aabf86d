"""Tiny versions of open_clip's architectures, as arguments of the `make_model` fixture."""

import pytest

TINY_TEXT = {"context_length": 16, "vocab_size": 49408, "width": 32, "heads": 2, "layers": 2}
TINY_VIT = {"image_size": 32, "layers": 3, "width": 64, "head_width": 16, "patch_size": 8}
TINY_RESNET = {"image_size": 64, "layers": [1, 2, 1, 1], "width": 16, "patch_size": None}


def from_timm(name, pool, **sizes):
    return {
        "timm_model_name": name,
        "timm_pool": pool,
        "timm_model_kwargs": sizes,
        "image_size": 32,
    }


TINY_SIGLIP = from_timm(
    "vit_base_patch16_siglip_224", "map", depth=1, embed_dim=24, img_size=32
) | {"timm_proj": "none"}
FAMILIES = {
    "convnext": {"vision": {"timm_model_name": "test_convnext", "timm_pool": "", "image_size": 32}},
    "eva": {
        "vision": from_timm("eva02_tiny_patch14_224", "token", depth=1) | {"image_size": 224},
        "custom_text": True,
    },
    "mobileclip": {
        "vision": from_timm("fastvit_t8", "avg", layers=[1] * 4, embed_dims=[8, 16, 32, 64]),
        "text_cfg": TINY_TEXT | {"no_causal_mask": True},
        "custom_text": True,
    },
    "naflex": {
        "vision": from_timm("naflexvit_base_patch16_siglip", "map", depth=1, embed_dim=48),
        "text_cfg": TINY_TEXT | {"no_causal_mask": True, "pool_type": "last", "proj_bias": True},
        "preprocess": {"resize_mode": "squash", "mean": [0.5] * 3, "std": [0.5] * 3},
        "custom_text": True,
    },
    "clipa": {
        "vision": TINY_VIT | {"no_ln_pre": True, "pool_type": "avg", "final_ln_after_pool": True}
    },
    "coca": {
        "embed_dim": 32,
        "vision": TINY_VIT | {"attentional_pool": True, "output_tokens": True},
        "text_cfg": TINY_TEXT | {"embed_cls": True, "output_tokens": True},
        "multimodal_cfg": TINY_TEXT,
        "custom_text": True,
    },
    "mammut": {
        "vision": TINY_VIT | {"pool_type": "avg", "output_tokens": True},
        "embed_dim": 32,
        "text_cfg": None,
        "multimodal_cfg": TINY_TEXT,
    },
    "roberta": {},
}


def make_family(name, make_model, tmp_path_factory):
    if name == "roberta":
        return make_with_roberta(make_model, tmp_path_factory.mktemp("roberta"))
    return make_model(**FAMILIES[name])


def make_with_roberta(make_model, folder):
    """A Hugging Face text tower, whose tokenizer knows the whole words of CLIP's."""
    transformers = pytest.importorskip("transformers")
    from open_clip import SimpleTokenizer
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = [word[:-4] for word in SimpleTokenizer().encoder if word.endswith("</w>")]
    vocabulary = {word: index for index, word in enumerate(["<unk>", "<pad>", *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.RobertaConfig(vocab_size=len(words) + 2, num_hidden_layers=1, **sizes)
    config.save_pretrained(folder)
    text = {"hf_model_name": str(folder), "hf_tokenizer_name": str(folder), "context_length": 16}
    model = make_model(text_cfg=text | {"hf_pooler_type": "mean_pooler"})
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, unk_token="<unk>", pad_token="<pad>"
    ).save_pretrained(model.removeprefix("local-dir:"))
    return model
