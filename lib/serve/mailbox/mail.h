/* The mailboxes of flpipe-mail(5), through which runs and their sites meet. */
#pragma once
#include "serve/core/server.h"

extern const struct fl_service fl_mail_service;
