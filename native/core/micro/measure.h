/* What the search for the largest distance and its sieve must agree on. */
#pragma once

/* A kink between two probes can stand out by up to this many times the bend that they show. */
static const float HIDDEN = 1.5f;
/* A distance that is less than this many times the largest so far is not searched for. */
static const float NEAR_ENOUGH = 1.01f;
