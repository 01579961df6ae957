"""Runs a model under the tools that look at Python's frames, and prints what each has seen."""

import cProfile
import io
import pdb
import pstats

import torch
from torch import nn

model = nn.Sequential(nn.Linear(2, 2), nn.Tanh())
inputs = torch.ones(2)

with torch.profiler.profile(with_stack=True) as profiler:
    model(inputs).sum().backward()
print(sorted(event.name for event in profiler.events() if event.name.startswith("nn.Module")))

with cProfile.Profile() as profile:
    model(inputs)
print(sum(row[1] for (*_, name), row in pstats.Stats(profile).stats.items() if name == "forward"))

commands, answers = "break nn.Tanh.forward\ncontinue\np type(self)\ncontinue\n", io.StringIO()
debugger = pdb.Pdb(stdin=io.StringIO(commands), stdout=answers, nosigint=True, readrc=False)
debugger.run("model(inputs)", globals())
print("activation.Tanh'>" in answers.getvalue())

for strict in (False, True):
    for node in torch.export.export(model, (inputs,), strict=strict).graph.nodes:
        print(node.target, [path for path, _ in node.meta.get("nn_module_stack", {}).values()])
print(torch.fx.symbolic_trace(model).code)
