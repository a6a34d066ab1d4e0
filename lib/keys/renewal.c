#include "keys/renewal.h"

#include "keys/certificate.h"

/* One name may serve for several roles, or for several ranks, each with a kit of its own. */
static bool is_for_same_use(const struct fl_identity *a, const struct fl_identity *b)
{
	return a->role == b->role &&
	       (a->rank == b->rank || a->rank == FL_ANY_RANK || b->rank == FL_ANY_RANK);
}

void fl_find_predecessor(STACK_OF(X509) *issued, const struct fl_identity *holder,
			 struct fl_identity *found)
{
	struct fl_identity other;

	*found = (struct fl_identity){ 0 };
	for (int i = sk_X509_num(issued) - 1; i >= 0; i--) {
		fl_certificate_identity(sk_X509_value(issued, i), &other);
		if (!fl_text_is(other.name, holder->name))
			continue;
		if (!found->name[0] || is_for_same_use(&other, holder))
			*found = other;
		if (is_for_same_use(&other, holder))
			return;
	}
}

/* A repeated sign gives one key the same grants twice, and the holder may have either reply. */
static bool is_repeat(const X509 *a, const X509 *b)
{
	if (EVP_PKEY_eq(X509_get0_pubkey(a), X509_get0_pubkey(b)) != 1 ||
	    X509_subject_name_cmp(a, b) != 0 || X509_get_ext_count(a) != X509_get_ext_count(b))
		return false;
	for (int i = 0; i < X509_get_ext_count(a); i++)
		if (ASN1_OCTET_STRING_cmp(X509_EXTENSION_get_data(X509_get_ext(a, i)),
					  X509_EXTENSION_get_data(X509_get_ext(b, i))) != 0)
			return false;
	return true;
}

/* The newest valid certificate that could take the place of the i-th, or else that one itself. */
static const X509 *successor(STACK_OF(X509) *held, int i)
{
	const X509 *own = sk_X509_value(held, i);
	struct fl_identity holder, other;

	fl_certificate_identity(own, &holder);
	for (int k = sk_X509_num(held) - 1; k > i; k--) {
		const X509 *later = sk_X509_value(held, k);

		fl_certificate_identity(later, &other);
		if (!fl_certificate_expired(later) && is_for_same_use(&holder, &other))
			return later;
	}
	return own;
}

int fl_narrow_to_replaced(STACK_OF(X509) *held)
{
	int valid = 0;

	for (int i = 0; i < sk_X509_num(held); i++) {
		const X509 *own = sk_X509_value(held, i), *newest = successor(held, i);

		valid += newest == own && !fl_certificate_expired(own);
		if (is_repeat(own, newest))
			sk_X509_delete(held, i--);
	}
	return valid;
}
