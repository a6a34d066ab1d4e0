"""The cases of libraries.bats. Usage: libraries.py CASE, in an empty folder."""

import argparse
import copy
import subprocess
import sys
from pathlib import Path

import torch
from torch.testing import assert_close

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
GPT2 = "distilbert/distilgpt2"
TOKENS = torch.tensor([[464, 3290, 318, 257, 922]])


def allreduce(*arguments):
    """These models are ordinary, so they must cause no warning."""
    done = subprocess.run(["fl-allreduce", *arguments], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, ""), done


def perturbed(model, part=""):
    model = copy.deepcopy(model)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if part in name:
                parameter += 0.01 * torch.randn_like(parameter)
    return model


def mean_of(a, b):
    mean = copy.deepcopy(a)
    with torch.no_grad():
        for ours, theirs in zip(mean.parameters(), b.parameters(), strict=True):
            ours.copy_((ours.double() + theirs.double()) / 2)
    return mean.eval()


def assert_is_mean(compute, ours, a, b):
    wanted = compute(mean_of(a, b))
    assert_close(compute(ours.eval()), wanted, atol=1e-5, rtol=1e-5)
    assert not torch.allclose(compute(a.eval()), wanted, atol=1e-4)


def logits(model):
    with torch.no_grad():
        return model.float()(TOKENS).logits


def language_model(path=GPT2, **options):
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(path, **options)


def sentence_model():
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense

    model = SentenceTransformer(MINILM, device="cpu")
    model.append(Dense(384, 32))
    a, b = perturbed(model), perturbed(model)
    b.encode(["Using a tokenizer changes what it saves."])
    a.save("a")
    b.save("b", safe_serialization=False)
    allreduce("a", "b", "-o", "mean/")
    ours = SentenceTransformer("mean", device="cpu")
    assert_is_mean(lambda m: m.encode(["A scan."], convert_to_tensor=True), ours, a, b)


def sharded_variant():
    model = language_model(dtype=torch.float16)
    a, b = perturbed(model), perturbed(model)
    a.save_pretrained("a", variant="fp16", max_shard_size="60MB")
    b.save_pretrained("b", variant="fp16", max_shard_size="100MB")
    allreduce("a", "b", "-o", "mean/")
    assert Path("mean/model.safetensors.index.fp16.json").exists()
    assert_is_mean(logits, language_model("mean", variant="fp16"), a, b)


def tied_weights():
    from safetensors.torch import save_model

    model = language_model()
    a, b = perturbed(model), perturbed(model)
    torch.save(a.state_dict(), "a.pt")
    a.save_pretrained("a")
    b.save_pretrained("b")
    save_model(b, "b.safetensors")
    for other in ("b", "b.safetensors"):
        allreduce("a.pt", other, "-o", "mean.pt")
        assert Path("mean.pt").stat().st_size < 1.01 * Path("a.pt").stat().st_size
        model.load_state_dict(torch.load("mean.pt", weights_only=True))
        assert_is_mean(logits, model, a, b)
    for inputs in (("b", "a.pt"), ("a", "b.safetensors")):
        allreduce(*inputs, "-o", "mean/")
        assert_is_mean(logits, language_model("mean"), a, b)


def adapter():
    from peft import LoraConfig, PeftModel, get_peft_model

    config = LoraConfig(target_modules=["c_attn", "c_fc"], fan_in_fan_out=True)
    model = get_peft_model(language_model(), config)
    a, b = perturbed(model, "lora_"), perturbed(model, "lora_")
    a.save_pretrained("a")
    b.save_pretrained("b")
    allreduce("a", "b", "-o", "mean/")
    assert_is_mean(logits, PeftModel.from_pretrained(language_model(), "mean"), a, b)
    a, b = perturbed(a), perturbed(b)
    for folder, one in (("a", a), ("b", b)):
        one.save_pretrained(folder)
        copy.deepcopy(one).unload().save_pretrained(folder)
    allreduce("a", "b", "-o", "both/")
    Path("adapter").mkdir()
    for file in Path("both").glob("adapter_*"):
        file.rename(Path("adapter") / file.name)
    assert_is_mean(logits, PeftModel.from_pretrained(language_model("both"), "adapter"), a, b)


def pipeline():
    from diffusers import DDIMScheduler, LDMPipeline, UNet2DModel, VQModel

    def paint(parts):
        whole = LDMPipeline(**parts.float(), scheduler=DDIMScheduler())
        seed = torch.Generator().manual_seed(1)
        return whole(num_inference_steps=2, generator=seed, output_type="np").images

    unet = UNet2DModel(
        sample_size=8,
        block_out_channels=(32, 32),
        down_block_types=("DownBlock2D",) * 2,
        up_block_types=("UpBlock2D",) * 2,
    )
    model = torch.nn.ModuleDict({"unet": unet, "vqvae": VQModel(block_out_channels=(32,))})
    for variant, dtype in ((None, torch.float32), ("fp16", torch.float16)):
        a, b = perturbed(model).to(dtype), perturbed(model).to(dtype)
        for folder, parts, size in ((f"a{variant}", a, "500KB"), (f"b{variant}", b, "1GB")):
            whole = LDMPipeline(**parts, scheduler=DDIMScheduler())
            whole.save_pretrained(folder, variant=variant, max_shard_size=size)
        allreduce(f"a{variant}", f"b{variant}", "-o", f"mean{variant}/")
        ours = LDMPipeline.from_pretrained(f"mean{variant}", variant=variant)
        ours = torch.nn.ModuleDict({"unet": ours.unet, "vqvae": ours.vqvae})
        assert_is_mean(lambda parts: torch.tensor(paint(parts)), ours, a, b)


def lightning_checkpoint():
    import lightning

    class Net(lightning.LightningModule):
        def __init__(self, width, data, args):
            super().__init__()
            self.save_hyperparameters()
            self.layers = torch.nn.Sequential(torch.nn.Linear(3, width), torch.nn.Linear(width, 1))

        def training_step(self, batch):
            return self.layers(batch).square().mean()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.1)

    def fit(net, epochs, **options):
        trainer = lightning.Trainer(max_epochs=epochs, logger=False, enable_progress_bar=False)
        trainer.fit(net, torch.utils.data.DataLoader(torch.randn(8, 3), 4), **options)
        return trainer

    nets = [Net(4, Path(site), argparse.Namespace(seed=site)) for site in "ab"]
    for site, net in zip("ab", nets, strict=True):
        fit(net, 1).save_checkpoint(f"{site}.ckpt")
    allreduce("a.ckpt", "b.ckpt", "-o", "mean.ckpt")
    ours = Net.load_from_checkpoint("mean.ckpt", weights_only=True)
    assert dict(ours.hparams) == {"width": 4, "data": "a", "args": {"seed": "a"}}
    for net in nets:
        net.trainer = None
    assert_is_mean(lambda net: net.layers(torch.ones(3)), ours, *nets)
    assert fit(ours, 2, ckpt_path="mean.ckpt").global_step == 4


def changes(model):
    """What each of an adapter's layers adds to its weight, as peft works it out."""
    layers = ((n, m) for n, m in model.named_modules() if hasattr(m, "get_delta_weight"))
    return {name: copy.deepcopy(m).double().get_delta_weight("default") for name, m in layers}


def save_adapters(base, configs, weights):
    """Returns the options that name them, and the weighted mean of their changes."""
    from peft import get_peft_model

    mean = {}
    for i, config in enumerate(configs):
        model = perturbed(get_peft_model(copy.deepcopy(base), config), "lora_")
        model.save_pretrained(f"site{i}", save_embedding_layers=False)
        for name, change in changes(model).items():
            mean[name] = mean.get(name, 0) + change * weights[i] / sum(weights)
    inputs = [f"site{i}" for i in range(len(configs))]
    return ["--op", "lora", "--weights", ",".join(map(str, weights)), *inputs], mean


def lora_full_rank():
    from peft import LoraConfig, PeftModel
    from transformers import AutoModel

    base = AutoModel.from_pretrained(MINILM)
    settings = [
        {"r": 8, "lora_alpha": 16, "alpha_pattern": {"1.attention.self.value": 5, "value": 7}},
        {"r": 4, "lora_alpha": 32, "use_rslora": True},
        {"r": 16, "lora_alpha": 8, "rank_pattern": {"query": 2}},
    ]
    modules = ["query", "value", "word_embeddings"]
    configs = [LoraConfig(target_modules=modules, **setting) for setting in settings]
    options, mean = save_adapters(base, configs, [3, 1, 2])
    for order in (options, [*options[:3], "1,2,3", "site1", "site2", "site0"]):
        allreduce(*order, "--lora-rank", "28", "-o", "mean/")
        ours = changes(PeftModel.from_pretrained(copy.deepcopy(base), "mean"))
        error = max((ours[name] - mean[name]).norm() / mean[name].norm() for name in mean)
        print(f"largest relative error: {error:.1e}")
        assert error < 1e-6


def lora_best_fit():
    from peft import LoraConfig, PeftModel

    base = torch.nn.ModuleDict({"conv": torch.nn.Conv2d(6, 20, 3), "fc": torch.nn.Linear(30, 40)})
    ranks = ({"r": 4}, {"r": 2, "rank_pattern": {"fc": 6}}, {"r": 3})
    configs = [LoraConfig(target_modules=["conv", "fc"], **rank) for rank in ranks]
    options, mean = save_adapters(base, configs, [1, 1, 1])
    allreduce(*options, "-o", "mean/")
    ours = changes(PeftModel.from_pretrained(base, "mean"))
    for (name, change), rank in zip(mean.items(), (4, 6), strict=True):
        u, s, v = torch.linalg.svd(change.flatten(1), full_matrices=False)
        best = u[:, :rank] * s[:rank] @ v[:rank]
        assert (ours[name].flatten(1) - best).norm() < 1e-6 * best.norm()


torch.manual_seed(1)
globals()[sys.argv[1]]()
