# The write tracker, for a 64-bit Perl without any module. tracker.py is the same program, with the comments.
# Usage: tracker.pl CONFIG RUNNER [ARGUMENT...]

my ($RECEIVE, $SEND, $SET_FLAGS) = (0xC0502100, 0xC0182101, 0x40082104);
my ($NEW_LISTENER, $WAIT_KILLABLE, $RESTART_BEFORE_RECV, $AT_FDCWD) = (8, 32, 64, -100);
my ($CLOCK_SLACK, $LONGEST_CALL) = (2e9, 2);
my ($MAX_COPIED, $MAX_COPIED_IN_ALL, $MAX_KNOWN) = (4 << 20, 64 << 20, 200_000);
my ($EPERM, $ENOENT, $ESRCH, $EINTR, $EBUSY) = (1, 2, 3, 4, 16);

sub slurp {
    open(my $file, "<:unix", $_[0]) or return undef;
    my ($data, $count) = ("");
    1 while $count = sysread($file, $data, 65536, length $data);
    return defined $count ? $data : undef;
}

my %config;
for (split /\n/, slurp(shift @ARGV)) { my ($key, $value) = split / /, $_, 2; push @{ $config{$key} }, $value }
my @roots = map { pack("H*", $_) . "/" } @{ $config{root} };
my %bulk = map { $_ => 1 } @{ $config{bulk} };
my %calls = map { my ($key, @call) = split; ($key => \@call) } @{ $config{call} };
my %machines = map { my ($name, @numbers) = split; ($name => \@numbers) } @{ $config{machine} };
# Our own calls have the numbers of the architecture that this Perl was built for: e_machine in its header.
open(my $program, "<:unix", "/proc/self/exe");
sysread($program, my $header, 20);
my $machine = { 62 => "x86_64", 183 => "aarch64" }->{ unpack "x18 v", $header };
my ($SECCOMP, $PRCTL, $STATX, $CLOCK_GETTIME) = map { $_ + 0 } @{ $machines{$machine} || [] };

my ($log, $runner, %in_call, %pending, %held, %known, %fresh, %checking, %said);
my ($copied, $settle_after, $unwritten) = (0, 0, "\nB - \n");

sub monotonic {
    syscall($CLOCK_GETTIME, 1, my $now = "\0" x 16);
    my ($seconds, $nanoseconds) = unpack "qq", $now;
    return $seconds + $nanoseconds / 1e9;
}

# The stamp, the time of the last change, the mode, the size and the inode. Perl's own `lstat` has whole seconds.
sub look {
    my ($path, $found) = ("$_[0]", "\0" x 256);
    return ("-", 0) if syscall($STATX, $AT_FDCWD, $path, 0x100, 0x7ff, $found) < 0;
    my ($mode, $inode, $size, $cs, $cn, $ms, $mn) = unpack '@28 S @32 Q Q @96 q L @112 q L', $found;
    my $stamp = $mode >> 12 == 4 ? sprintf("%o", $mode)
        : sprintf("%o:%u:%d:%u", $mode & 0171777, $size, $ms * 1000000000 + $mn, $inode);
    return ($stamp, $cs * 1000000000 + $cn, $mode, $size, $inode);
}

sub listing {
    opendir(my $folder, $_[0]) or return ();
    return grep { $_ ne "." && $_ ne ".." } readdir $folder;
}

sub open_inodes {
    my %inodes;
    for my $is_last_pass (0, 1) {
        for my $process (grep { /^\d+$/ && $_ != 1 } listing("/proc")) {
            for my $link (map { "/proc/$process/fd/$_" } listing("/proc/$process/fd")) {
                $inodes{ (stat _)[1] } = 1 if (lstat $link)[2] & 0200 && -f $link;
            }
            next unless $is_last_pass;
            $inodes{$_} = 1 for slurp("/proc/$process/maps") =~ / rw-s \S+ \S+ (\d+)/g;
        }
    }
    return %inodes;
}

sub memory {
    my ($thread, $address, $size) = @_;
    open(my $file, "<:unix", "/proc/$thread/mem") or die $! == $ENOENT || $! == $ESRCH ? "gone\n" : "hidden\n";
    sysseek($file, $address & (1 << 56) - 1, 0);
    defined sysread($file, my $data, $size) or die "unreadable\n";
    return $data;
}

sub named_path {
    my ($thread, $arguments, $places) = @_;
    my ($folder, $name) = split /,/, $places;
    my $address = $name eq "-" ? 0 : $arguments->[$name];
    my $path = $address ? unpack("Z*", memory($thread, $address, 4096)) : "";
    return $path if $path =~ m{^/};
    my $descriptor = $folder eq "-" ? $AT_FDCWD : unpack("l", pack "Q", $arguments->[$folder]);
    my $base = "/proc/$thread/" . ($descriptor == $AT_FDCWD ? "cwd" : "fd/$descriptor");
    return length $path ? "$base/$path" : $base;
}

sub resolved {
    my ($thread, $path) = @_;
    $path =~ s{^/dev/fd/}{/proc/self/fd/};
    $path =~ s{^/proc/(thread-)?self/}{/proc/$thread/};
    my ($folder, $name) = $path =~ m{^(.*/)([^/]+)/*\z}s or return "";
    my $is_folder = $name eq "." || $name eq "..";
    chdir($is_folder ? $path : $folder) or return "";
    my $here = readlink "/proc/self/cwd";
    return $is_folder ? $here : $here eq "/" ? "/$name" : "$here/$name";
}

sub with_targets {
    my ($thread, @paths) = @_;
    while (@paths < 40 && defined(my $target = readlink $paths[-1])) {
        push @paths, resolved($thread, $target =~ m{^/} ? $target : $paths[-1] =~ s{[^/]*\z}{$target}r);
    }
    return @paths;
}

sub base_name { return substr $_[0], rindex($_[0], "/") + 1 }

sub record { $unwritten .= "$_[0] $_[1] " . unpack("H*", $_[2] // "") . "\n" }

sub record_once { record($_[0], "-", $_[1]) unless $said{"@_"}++ }

sub flush {
    while (length $unwritten) {
        my $count = syswrite($log, $unwritten) // return $! + 0;
        substr($unwritten, 0, $count) = "";
    }
    return 0;
}

sub handle {
    my ($thread, $number, $architecture, @arguments) = @_;
    delete $in_call{$thread};
    my @paths = eval { paths_of($thread, $calls{"$architecture:$number"} || die("unknown\n"), \@arguments) };
    return 0 if $@ eq "gone\n";
    record_once("?", "") if $@;
    return $EPERM if grep { $_ eq $config{log}[0] } @paths;
    if ($thread == $runner && $paths[0] =~ m{^\Q$config{folder}[0]\E/(\w+)\z}) { synchronize($1 eq "before") }
    elsif (monotonic() > $settle_after) { settle() }
    return $EBUSY if @paths && $calls{"$architecture:$number"}[0] =~ /name/ && grep { would_be_lost($_) } @paths;
    my @inside = grep { touch($_) } @paths;
    $in_call{$thread} = [ $number, monotonic(), \@inside ];
    my $error = flush();
    return @inside ? $error : 0;
}

sub paths_of {
    my ($thread, $call, $arguments) = @_;
    my ($kind, @places) = @$call;
    return () if $kind eq "openat2" && !(unpack("Q", memory($thread, $arguments->[2], 8)) & 0x243);
    my @paths = map { resolved($thread, named_path($thread, $arguments, $_)) } @places;
    return @paths, map { ("$paths[0]$_", "$paths[1]$_") } map { walk($_, "") } @paths if $kind eq "rename";
    return $kind eq "name" ? @paths : with_targets($thread, $paths[0]);
}

sub walk {
    my ($top, $below) = @_;
    my $path = "$top$below";
    return () if tracked_name($path) ne $path || -l $path || $bulk{ base_name($path) };
    return map { ("$below/$_", walk($top, "$below/$_")) } listing($path);
}

sub tracked_name {
    my ($path) = @_;
    for my $root (grep { rindex($path, $_, 0) == 0 } @roots) {
        my @names;
        for (split m{/}, substr($path, length $root)) { push @names, $_; last if $bulk{$_} }
        return $root . join "/", @names;
    }
    return "";
}

sub would_be_lost {
    my ($path) = @_;
    return 0 if $pending{$path} || tracked_name($path) ne $path;
    my ($stamp, $changed_at, $mode, $size) = look($path);
    return 0 if $mode >> 12 != 8 || fits($size) || (lstat $path)[3] > 1;
    return $changed_at > last_checkpoint() && $known{$path} ne $stamp;
}

sub last_checkpoint { return (split /:/, (look("$config{folder}[0]/checkpoint"))[0])[2] // 0 }

sub fits { return $_[0] <= $MAX_COPIED && $_[0] <= $MAX_COPIED_IN_ALL - $copied }

sub touch {
    my ($path) = @_;
    my $name = tracked_name($path);
    if ($bulk{ base_name($name) }) { record_once("T", $name) }
    elsif (length $name && !$pending{$path}) {
        my ($stamp, $changed_at, $mode, $size) = look($path);
        $pending{$path} = [ $stamp, $changed_at ];
        my $is_recent = !$mode || $changed_at > last_checkpoint() - $CLOCK_SLACK;
        record("W", $is_recent && $known{$path} ne $stamp ? copy($path, $mode, $size) : "=", $path);
    }
    delete $held{$path};
    return length $name;
}

sub copy {
    my ($path, $mode, $size) = @_;
    return "-" unless $mode;
    my $type = $mode >> 12;
    my $data = $type == 4 ? "" : $type == 10 ? readlink $path : $type == 8 && fits($size) ? slurp($path) : undef;
    $copied += length $data;
    return defined $data ? sprintf("%o:%s", $mode, unpack "H*", $data) : "?";
}

sub busy_paths {
    for my $thread (keys %in_call) {
        my ($number, $began, $paths) = @{ $in_call{$thread} };
        my $text = @$paths ? slurp("/proc/$thread/syscall") : "";
        my ($state) = split " ", $text // ($! == $ENOENT || $! == $ESRCH ? "" : "running");
        delete $in_call{$thread} if $state ne $number && ($state ne "running" || monotonic() > $began + $LONGEST_CALL);
    }
    return map { $_ => 1 } map { @{ $_->[2] } } values %in_call;
}

sub settle {
    my $began = monotonic();
    my %busy = busy_paths();
    my @idle = grep { !$busy{$_} } keys %pending;
    my %inodes = @idle ? open_inodes() : ();
    $settle_after = $began + 10 * (monotonic() - $began);
    for my $path (@idle) {
        my ($stamp, $changed_at, $mode, undef, $inode) = look($path);
        if ($mode && $inodes{$inode}) { $held{$path} = $inode; next }
        my ($before, $was_held) = (delete $pending{$path}, delete $held{$path});
        if ($was_held && $was_held ne $inode) { record("C", "?", $path); record("X", "-", $path) }
        elsif ($before->[0] eq $stamp && ($before->[1] == $changed_at || $stamp !~ /:/)) { record("U", "-", $path) }
        else { record("C", $stamp, $path); $known{$path} = $stamp; $fresh{$path} = 1 }
    }
}

sub synchronize {
    my ($is_before) = @_;
    settle();
    if ($is_before) {
        $copied = 0;
        %checking = %fresh;
        %fresh = %said = ();
        %known = map { $_ => $known{$_} } keys %checking if keys %known > $MAX_KNOWN;
    } else {
        my %changed = (%checking, %fresh);
        record("X", "-", $_) for grep { !$pending{$_} && (look($_))[0] ne $known{$_} } keys %changed;
    }
    record("S", "-");
}

sub answer {
    my ($listener) = @_;
    ioctl($listener, $RECEIVE, my $request = "\0" x 80) or return;
    my ($key, $thread, undef, $number, $architecture, undef, @arguments) = unpack "QLLlLQ Q6", $request;
    my $error = handle($thread, $number, $architecture, @arguments);
    1 until ioctl($listener, $SEND, my $reply = pack "QqlL", $key, 0, -$error, $error ? 0 : 1) or $! != $EINTR;
}

sub listener {
    my ($major, $minor) = slurp("/proc/sys/kernel/osrelease") =~ /(\d+)\.(\d+)/;
    return undef if !$SECCOMP || $major * 1000 + $minor < 5005 || (look("/"))[0] eq "-";
    my $steps = pack "H*", $config{filter}[0];
    my $filter = pack "S x![P] P", length($steps) / 8, $steps;
    my $descriptor;
    for my $flags ($WAIT_KILLABLE | $RESTART_BEFORE_RECV, $WAIT_KILLABLE, 0) {
        last if ($descriptor = syscall($SECCOMP, 1, $NEW_LISTENER | $flags, $filter)) >= 0;
    }
    return undef if $descriptor < 0;
    open(my $listener, "<&=", $descriptor);
    ioctl($listener, $SET_FLAGS, 1);
    return $listener;
}

sub reap {
    local $!;
    while ((my $child = waitpid(-1, 1)) > 0) { exit if $child == $runner }
}

open($log, ">>:unix", $config{log}[0]) or die "The write log cannot be opened: $!\n";
my $listener = listener();
$runner = fork // die "The runner cannot be started: $!\n";
exec { $ARGV[0] } @ARGV or exit 1 unless $runner;
syscall($PRCTL, 4, 0) if $PRCTL;
$SIG{CHLD} = \&reap;
reap();
vec(my $watched, fileno $listener, 1) = 1 if $listener;
# Perl runs a handler between statements, so one can be overdue during a wait. Hence no wait is long.
for (my $patience = 1; ;) {
    my $ready = select(my $readable = $watched, undef, undef, $patience);
    if ($ready > 0) { answer($listener); $patience = 0.001 }
    elsif ($ready == 0 && $listener) { settle(); flush(); $patience = !%pending ? 1 : $patience < 0.25 ? 2 * $patience : 0.5 }
}
