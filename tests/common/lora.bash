# LoRA adapters of one layer, q, with three inputs and two outputs.

# adapter DIR RANK CONFIG A B [TENSOR...]: CONFIG is more keys for JSON; A and B are lists of values.
adapter() {
	mkdir -p "$1"
	make-model "$1/adapter_model.safetensors" "base_model.model.x.q.lora_A.weight:F64:$2x3=$4" \
		"base_model.model.x.q.lora_B.weight:F64:2x$2=$5" "${@:6}"
	echo "{\"r\": $2, $3}" >"$1/adapter_config.json"
}

factor() { fl-model cat "$1" "base_model.model.x.q.lora_$2.weight"; }

# change MODEL SCALE: print SCALE x B x A on one line, to nine decimals.
change() {
	awk -v scale="$2" '
		NR == FNR { for (j = 1; j <= NF; j++) a[FNR, j] = $j; next }
		{
			for (j = 1; j <= 3; j++) {
				sum = 0
				for (k = 1; k <= NF; k++) sum += scale * $k * a[k, j]
				printf "%s%g", n++ ? " " : "", sprintf("%.9f", sum) + 0 == 0 ? 0 : sprintf("%.9f", sum)
			}
		}' <(factor "$1" A) <(factor "$1" B)
}
