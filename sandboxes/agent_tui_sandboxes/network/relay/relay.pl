# relay.py for images without Python. It needs only Debian's perl-base, which even slim images have.
use strict;
use IO::Select;
use IO::Socket::IP;
use Socket qw(IPPROTO_TCP TCP_NODELAY);
use constant {READY => 0, OPEN => 1, OPENED => 2, DATA_ => 3, ACK => 4, END_ => 5, CLOSE => 6};
use constant {HEADER => 9, CHUNK => 65536, WINDOW => 8, MAX_STREAMS => 256};

my @loopback = ('127.0.0.1', '::1');
my (@listeners, %streams);
my ($last_number, $received) = (-1, '');
$SIG{PIPE} = 'IGNORE';
$| = 1;
binmode $_ for \*STDIN, \*STDOUT;

sub send_frame {
    my ($kind, $number, $payload) = @_;
    print pack('C N N/a*', $kind, $number, $payload // '') or exit;
}

sub add_stream {
    my ($number, $socket) = @_;
    $socket->blocking(0);
    setsockopt $socket, IPPROTO_TCP, TCP_NODELAY, 1;
    $streams{$number} = {number => $number, socket => $socket, credit => WINDOW, reading => 1, pending => []};
}

# These two return false once the stream is over.
sub read_stream {
    my ($stream) = @_;
    my $count = sysread $stream->{socket}, my $data, CHUNK;
    return $!{EAGAIN} unless defined $count;
    $stream->{credit}--;
    $stream->{reading} = $count;
    send_frame($count ? DATA_ : END_, $stream->{number}, $data);
    return 1;
}

sub write_stream {
    my ($stream) = @_;
    my $frame = $stream->{pending}[0];
    return 0 if $frame->{kind} == CLOSE;
    if ($frame->{kind} == END_) {
        shutdown $stream->{socket}, 1;
    } else {
        my $count = syswrite $stream->{socket}, $frame->{data};
        return $!{EAGAIN} unless defined $count;
        substr $frame->{data}, 0, $count, '';
        return 1 if length $frame->{data};
        send_frame(ACK, $stream->{number});
    }
    shift @{$stream->{pending}};
    return 1;
}

sub connect_stream {
    my ($number, $port) = @_;
    for my $address (@loopback) {
        my $socket = IO::Socket::IP->new(PeerHost => $address, PeerPort => $port, Timeout => 2, GetAddrInfoFlags => 0) or next;
        add_stream($number, $socket);
        return send_frame(OPENED, $number);
    }
    send_frame(CLOSE, $number);
}

sub receive {
    sysread STDIN, $received, 4 * CHUNK, length $received or exit;
    while (length $received >= HEADER) {
        my ($kind, $number, $length) = unpack 'C N N', $received;
        return if length $received < HEADER + $length;
        my $payload = substr substr($received, 0, HEADER + $length, ''), HEADER;
        my $stream = $streams{$number};
        if    ($kind == OPEN)           { connect_stream($number, unpack 'n', $payload) }
        elsif ($stream && $kind == ACK) { $stream->{credit}++ }
        elsif ($stream)                 { push @{$stream->{pending}}, {kind => $kind, data => $payload} }
    }
}

for my $port (@ARGV) {
    my %options = (LocalPort => $port, Listen => MAX_STREAMS, ReuseAddr => 1, GetAddrInfoFlags => 0);
    my @opened = grep {$_} map { IO::Socket::IP->new(LocalHost => $_, %options) } @loopback;
    $_->blocking(0) for @opened;
    send_frame(READY, $port) unless @opened && $opened[0]->sockhost eq $loopback[0];
    push @listeners, @opened;
}
send_frame(READY, 0);

while (1) {
    my @open = values %streams;
    my @readers = map { $_->{socket} } grep { $_->{reading} && $_->{credit} } @open;
    my @writers = map { $_->{socket} } grep { @{$_->{pending}} } @open;
    push @readers, \*STDIN, @open < MAX_STREAMS ? @listeners : ();
    my ($reads, $writes) = IO::Select::select(IO::Select->new(@readers), IO::Select->new(@writers), undef) or next;
    my %readable = map { $_ => 1 } @$reads;
    my %writable = map { $_ => 1 } @$writes;
    for my $stream (@open) {
        my $socket = $stream->{socket};
        next if (!$readable{$socket} || read_stream($stream)) && (!$writable{$socket} || write_stream($stream));
        close $socket;
        delete $streams{$stream->{number}};
        send_frame(CLOSE, $stream->{number});
    }
    for my $listener (grep { $readable{$_} } @listeners) {
        next if keys %streams >= MAX_STREAMS;
        my $socket = $listener->accept or next;
        add_stream($last_number += 2, $socket);
        send_frame(OPEN, $last_number, pack 'n', $listener->sockport);
    }
    receive() if $readable{\*STDIN};
}
