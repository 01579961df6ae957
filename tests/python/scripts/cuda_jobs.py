"""The first steps of real training jobs, which print their losses.

Usage: cuda_jobs.py tenure|stock [JOB...]

On the stand-in no kernel runs, so the losses mean nothing, but all else is as on a GPU.
"""

import contextlib
import ctypes
import os
import sys
import tempfile

import torch.distributed as dist
import transformers
from torch.distributed import fsdp
from torch_exit import exit_without_finalizing

import tenure
import torch
from torch import nn

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
IS_STAND_IN = "Stand-in" in tenure.gpu_info(0).name
STEPS = 12
ws = tenure.Workspace(context=tenure.Context("gpu"))
if is_served := sys.argv[1] == "tenure":
    tenure.serve_cuda(ws)
torch.use_deterministic_algorithms(True)
torch.utils.deterministic.fill_uninitialized_memory = False
torch.cuda.set_device(0)


def layers():
    torch.manual_seed(0)
    return nn.Sequential(*(nn.Linear(1024, 1024) for _ in range(4))).cuda()


def language_model():
    torch.manual_seed(0)
    sizes = {"hidden_size": 256, "intermediate_size": 512, "vocab_size": 1000}
    shape = {"num_hidden_layers": 2, "num_attention_heads": 4}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, **shape))


def train(model):
    """Also checks that the last step, if it is served, had no need to wait for the device."""
    optimizer = torch.optim.AdamW(model.parameters())
    losses = []
    for _ in range(STEPS):
        waits = torch.cuda.memory_stats()["num_sync_all_streams"]
        with ws if is_served else contextlib.nullcontext():
            loss = model(torch.randn(256, 1024).cuda()).square().mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.item())
    assert torch.cuda.memory_stats()["num_sync_all_streams"] == waits
    assert not is_served or ws.stats().live_bytes > 16 << 20
    return losses


@contextlib.contextmanager
def first_rank_of(ranks):
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=ranks)
    yield
    dist.destroy_process_group()
    if IS_STAND_IN and is_served:
        assert ctypes.CDLL(None).stand_in_nccl_registrations() == 0


def nccl():
    with first_rank_of(1):
        numbers, gathered = torch.arange(8.0).cuda(), torch.empty(8, device="cuda")
        dist.all_reduce(numbers)
        dist.all_gather_into_tensor(gathered, numbers)
        assert gathered.tolist() == list(range(8))


def ddp():
    with first_rank_of(1):
        return train(nn.parallel.DistributedDataParallel(layers(), device_ids=[0]))


# One rank alone would not shard, so on the stand-in it has a partner that contributes nothing.
SHARDS = 2 if IS_STAND_IN else 1


def fsdp1():
    policy = fsdp.wrap.ModuleWrapPolicy([nn.Linear])
    with first_rank_of(SHARDS):
        return train(fsdp.FullyShardedDataParallel(layers(), auto_wrap_policy=policy))


def fsdp2():
    with first_rank_of(SHARDS):
        mesh = dist.device_mesh.init_device_mesh("cuda", (SHARDS,))
        model = layers()
        for module in (*model, model):
            fsdp.fully_shard(module, mesh=mesh)
        return train(model)


def device_map():
    original = language_model()
    with tempfile.TemporaryDirectory() as folder:
        original.save_pretrained(folder)
        loaded = transformers.AutoModelForCausalLM.from_pretrained(folder, device_map="cuda:0")
    assert loaded.lm_head.weight.is_cuda
    assert torch.equal(loaded.lm_head.weight.cpu(), original.lm_head.weight)


def trainer():
    class MarkCycles(transformers.TrainerCallback):
        def on_step_begin(self, *arguments, **options):
            ws.step()

    model = language_model()
    examples = [{"input_ids": row, "labels": row} for row in torch.randint(1000, (8 * STEPS, 128))]
    with tempfile.TemporaryDirectory() as folder:
        options = {"save_strategy": "no", "disable_tqdm": True, "skip_memory_metrics": False}
        arguments = transformers.TrainingArguments(folder, max_steps=STEPS, **options)
        arguments._n_gpu = 1  # with several GPUs it would use them all
        job = transformers.Trainer(model, arguments, train_dataset=examples, callbacks=[MarkCycles])
        job.remove_callback(transformers.PrinterCallback)
        result = job.train()
    ws.leave()
    assert result.global_step == STEPS
    assert result.metrics["train_mem_gpu_peaked_delta"] > 1 << 20
    return result.training_loss


def cudnn_benchmark():
    """cuDNN may choose another algorithm in each run, so this has no result to compare."""
    torch.cuda.reset_peak_memory_stats()
    with torch.backends.cudnn.flags(enabled=True, benchmark=True), torch.no_grad():
        convolution, images = nn.Conv2d(16, 16, 3), torch.randn(8, 16, 64, 64)
        expected = convolution(images)
        torch.use_deterministic_algorithms(False)
        result = convolution.cuda()(images.cuda()).cpu()
    torch.use_deterministic_algorithms(True)
    if IS_STAND_IN:  # the largest of its algorithms that fits needs this much
        assert torch.cuda.max_memory_allocated() >= 1 << 30
    else:
        torch.testing.assert_close(result, expected, atol=0.01, rtol=0)


JOBS = {
    job.__name__: job for job in (nccl, ddp, trainer, fsdp2, fsdp1, device_map, cudnn_benchmark)
}
for name in sys.argv[2:] or JOBS:
    print(name, JOBS[name](), flush=True)
exit_without_finalizing()
