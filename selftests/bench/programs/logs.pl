# SPDX-License-Identifier: MIT
# Log analysis: parses lines into records, groups them by visitor and summarises each day.
use strict;
use warnings;

for my $day (1 .. 3) {
	my %visits;
	for my $n (1 .. 50_000) {
		my $line = sprintf 'visitor%d GET /shop/%d/item/%d?ref=%s %d', $n * 7919 % 9973,
			$n % 50, $n * $day % 1009, 'r' x ($n % 40), 200 + $n % 5;
		my ($visitor, $method, $url, $status) = split ' ', $line;
		my ($path, $query) = $url =~ /^([^?]*)\?(.*)$/;
		push @{ $visits{$visitor} },
			{ method => $method, path => [split m{/}, $path], query => $query, status => $status };
	}
	my $summary = join "\n", map {
		"$_ " . join ',', sort map { "$_->{path}[4]:$_->{status}" } @{ $visits{$_} }
	} sort keys %visits;
	print unpack('%32C*', $summary), "\n";
}
