/* --silence, which fl-serve and fl-site share. */
#pragma once

/* The value of --silence, or a usage error. */
double fl_cli_silence(const char *text);
