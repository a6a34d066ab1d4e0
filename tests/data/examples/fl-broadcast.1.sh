printf '%s\n' id a c >clients.csv
fl-register clients.csv
make-model 6.safetensors w:F32:2=1,2
