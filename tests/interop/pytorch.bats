#!/usr/bin/env bats
# The examples in PyTorch: trainers that know nothing of flpipe.
load ../common/helpers

setup_file() {
	VENV=$("$ROOT/tests/peers/venv" torch)
	export PATH=$VENV/bin:$PATH EXAMPLES=$ROOT/examples
}

# follow EXAMPLE: run the commands of its README, which are left in ./commands.
follow() {
	# shellcheck disable=SC2016 # The backquotes are Markdown's.
	sed -n '/^```sh/,/^```$/{/^```/!p}' "$EXAMPLES/$1/README.md" >commands
	run -0 --separate-stderr bash -e -o pipefail commands
}

@test "the PyTorch example's commands read 90% of the held-out digits or more" {
	follow pytorch
	same "$stderr" ""
	matches "${lines[1]}" $'test\t359\t0.9*'
	python -c 'import torch; assert list(torch.load("out/best.pt")) == list(torch.load("first.pt"))'
	(($(wc -l <"$EXAMPLES/pytorch/train.py") < 50))
}

@test "it gives the same bytes when killed halfway, with any -j, with a process a task, and at sites" {
	local train=$EXAMPLES/pytorch/train.py id
	local options=(--sites "c1,c2" --rounds 3 --model first.pt --param lr=0.1)
	"$EXAMPLES/digits/deal" 2 >clients.csv
	"$train" --init first.pt
	fl-run -s calm.state --out calm -j 2 "${options[@]}" --resident -- "$train"

	spawn fl-run --out out "${options[@]}" --resident -- "$train"
	eventually grep -qs '^@=close round=1' fl.state
	kill -KILL $!
	wait $! || true
	fl-run --out out "${options[@]}" --resident -- "$train"
	cmp calm/last.pt out/last.pt

	cat >one-shot <<-'END'
		printf '{"ticket":"t","task":"%s","id":"%s","round":%s,"model":"%s","output":"%s","params":{"lr":%s}}' \
			"$FL_TASK" "$FL_ID" "$FL_ROUND" "$FL_MODEL" "$FL_OUTPUT" "$FL_PARAM_lr" | "$1" >"$FL_REPORT_FILE"
	END
	fl-run -s once.state --out once -j 2 "${options[@]}" -- sh one-shot "$train"
	cmp calm/last.pt once/last.pt

	fl_start_server -q
	for id in c1 c2; do spawn fl-site --name "$id" --resident -- "$train"; done
	fl-run -s sites.state --out sites "${options[@]}" --server "$FL_SERVER"
	cmp calm/last.pt sites/last.pt
}

@test "a site sends no personal layer of a checkpoint, even one that shares a storage" {
	cat >train.py <<-'END'
		import os, sys, torch
		values = torch.full((64,), float(sys.argv[1]))
		values[32:] = torch.frombuffer(bytearray(b"SECRET!!" * 16), dtype=torch.float32)
		model = {"body.weight": values[:32], "head.weight": values[32:]}
		if sys.argv[1] == "0":
		    values.zero_()
		elif sys.argv[1] == "3":
		    del model["head.weight"]
		torch.save(model, os.environ.get("FL_OUTPUT", "first.pt"))
		print("samples=1")
	END
	python train.py 0
	fl_start_server -q --spool spool
	spawn fl-site --name a -- python train.py 1
	spawn fl-site --name b -- python train.py 3
	local command=(fl-run --server "$FL_SERVER" --rounds 1 --only 'body.*' --model first.pt --out out)
	spawn fl-site --name c -- false
	run -75 "${command[@]}" --sites a,b,c # The updates of a round that stops stay in the store.
	same "$(find out/.models -name '*.pt' | wc -l)" 3
	run -1 grep -r SECRET out spool
	"${command[@]}" --sites a,b,c --quorum 2
	python - <<-'END'
		import torch
		model = torch.load("out/last.pt")
		assert model["body.weight"].eq(2).all() and model["head.weight"].eq(0).all()
	END
}

@test "SCAFFOLD learns, and after a kill the server's variate is still the mean of the clients'" {
	follow scaffold
	same "$stderr" ""
	matches "${lines[1]}" $'test\t359\t0.9*'

	mkdir again
	cd again
	spawn bash -e ../commands
	eventually grep -qs '^@=close round=9 ' fl.state
	kill -KILL -- "-$!"
	wait $! || true
	[[ ! -e scores ]]
	bash -e ../commands
	cmp out/last.pt ../out/last.pt
	python - <<-'END'
		import pathlib, torch
		server = torch.load("out/last.pt")
		clients = [torch.load(max(client.iterdir(), key=lambda state: int(state.name)) / "control.pt")
		           for client in pathlib.Path("out/kept").glob("*/c*")]
		assert len(clients) == 20
		for name in clients[0]:
		    mean = torch.stack([client[name] for client in clients]).mean(dim=0)
		    assert mean.abs().max() > 1e-4
		    torch.testing.assert_close(server["c." + name], mean, atol=1e-6, rtol=0)
	END
}

@test "three sites tune a LoRA adapter that peft loads, and that reads remarks which none of them saw" {
	follow lora
	matches "${lines[1]}" $'first\t40\t0.[3-6]*'
	matches "${lines[2]}" $'out/last\t40\t@(1|1.0|0.9*)'
	cmp out/last/adapter_model.safetensors north.site/last/adapter_model.safetensors
	python - <<-'END'
		from peft import AutoPeftModelForSequenceClassification
		from transformers import AutoTokenizer
		model = AutoPeftModelForSequenceClassification.from_pretrained("out/last")
		tokenizer = AutoTokenizer.from_pretrained("distilbert/distilbert-base-uncased")
		texts = tokenizer(["The stay was horrible.", "The stay was wonderful."], return_tensors="pt")
		assert model(**texts).logits.argmax(dim=1).tolist() == [0, 1]
	END
}
