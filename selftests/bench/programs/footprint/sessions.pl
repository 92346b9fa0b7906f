# SPDX-License-Identifier: MIT
# A log monitor: groups each day's requests by session, and keeps the sessions that had errors.
use v5.36;
use Time::HiRes qw(sleep);

srand 1;
my %failed_sessions;
my $total_bytes = 0;

sub generate_line ($day, $session_count) {
    my $status = rand() < 0.005 ? 500 : 200;
    return sprintf '%d-%x GET /items/%d?q=%s %d %d', $day, rand $session_count, rand 1e6,
        'x' x rand 200, $status, rand 50_000;
}

sub process_day ($day, $line_count) {
    my %sessions;
    for (1 .. $line_count) {
        my ($id, $method, $url, $status, $bytes) = split ' ', generate_line($day, $line_count / 8);
        push $sessions{$id}->@*, { url => $url, status => $status, bytes => $bytes };
    }
    for my $id (sort keys %sessions) {
        my $requests = $sessions{$id};
        $total_bytes += $_->{bytes} for @$requests;
        $failed_sessions{$id} = $requests if grep { $_->{status} >= 500 } @$requests;
    }
}

my $day = 0;
for my $line_count (60_000, 150_000, 40_000, 10_000) {
    sleep 0.1;
    process_day(++$day, $line_count);
}
$| = 1;
say scalar(%failed_sessions), " $total_bytes";
1 while <STDIN>;
