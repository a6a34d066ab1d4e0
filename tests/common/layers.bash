# Models with a shared tensor, body, and a personal one, head, for the tests of --only.
# shellcheck disable=SC2016 # The trainer expands its own variables.

# layered EXTENSION: a first model, and ./layered, a trainer whose body is 1 at a, 10 at b and 100 at c.
# The clients in ./partial write no head. The others' head is bytes that spell "Z".
layered() {
	make-model "first$1" body:F32:2=0 head:U8:64=7 tail:F32:1=3
	touch partial
	cat >layered <<-'END'
		#!/bin/sh
		set -e
		case $FL_ID in a) body=1 ;; b) body=10 ;; *) body=100 ;; esac
		own="head:U8:64=90 tail:F32:1=9"
		! grep -qx "$FL_ID" partial || own=
		[ ! -d "$FL_OUTPUT" ] || FL_OUTPUT=$FL_OUTPUT/
		make-model "$FL_OUTPUT" "body:F32:2=$body" $own
		echo samples=1
	END
	chmod +x layered
}

# has_body MODEL VALUE: it has that body, and the first model's other tensors.
has_body() {
	make-model wanted.safetensors "body:F32:2=$2" head:U8:64=7 tail:F32:1=3
	fl-model diff "$1" wanted.safetensors
}
