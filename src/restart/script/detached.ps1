# Files and processes go through .NET, since cmdlets treat [ and ] in a path as wildcards.
$ErrorActionPreference = 'Stop'

# The host prints its login token.
function Protect-File($path) {
    if ([Environment]::OSVersion.Platform -ne 'Win32NT') {
        [IO.File]::SetUnixFileMode($path, 'UserRead, UserWrite')
        return
    }
    $user = [Security.Principal.WindowsIdentity]::GetCurrent().User
    $access = [Security.AccessControl.FileSecurity]::new()
    $access.SetAccessRuleProtection($true, $false)
    $access.AddAccessRule([Security.AccessControl.FileSystemAccessRule]::new($user, 'FullControl', 'Allow'))
    [IO.File]::SetAccessControl($path, $access)
}

# Unbuffered and shared, so that a log can be read while the host runs. No failure here may stop the launch.
function Open-Log($path) {
    $stream = [IO.Stream]::Null
    try {
        [void][IO.Directory]::CreateDirectory($logDirectory)
        $sharing = [IO.FileShare]'ReadWrite, Delete'
        $stream = [IO.FileStream]::new($path, [IO.FileMode]::Append, [IO.FileAccess]::Write, $sharing, 1)
        Protect-File $path
    } catch {}
    $stream
}

function Write-WakeLog($text) {
    $time = [DateTime]::UtcNow.ToString('s')
    $bytes = [Text.Encoding]::UTF8.GetBytes("${time}Z [boot=$boot] $text`n")
    $stream = Open-Log $wakeLog
    try { $stream.Write($bytes, 0, $bytes.Length) } catch {}
    try { $stream.Dispose() } catch {}
}

function Test-OldHostRunning {
    try { -not [Diagnostics.Process]::GetProcessById($oldPid).HasExited } catch { $false }
}

# Reads the table of listeners, since Windows is slow to refuse a connection.
function Test-PortInUse {
    if ($port -eq 0) { return $false }
    $conflictingAddresses = @($address, '0.0.0.0', '::')
    if ($address -eq 'localhost') { $conflictingAddresses += '127.0.0.1', '::1' }
    try {
        $network = [Net.NetworkInformation.IPGlobalProperties]::GetIPGlobalProperties()
        foreach ($listener in $network.GetActiveTcpListeners()) {
            if ($listener.Port -eq $port -and $conflictingAddresses -contains $listener.Address.ToString()) { return $true }
        }
    } catch {}
    $false
}

function Wait-While($condition, $description) {
    if (-not (& $condition)) { return }
    Write-WakeLog "Waiting for $description."
    $stopwatch = [Diagnostics.Stopwatch]::StartNew()
    while (& $condition) {
        if ($stopwatch.Elapsed.TotalSeconds -ge $timeoutSeconds) {
            Write-WakeLog "Timed out waiting for $description after $timeoutSeconds s."
            return
        }
        [Threading.Thread]::Sleep(50)
    }
}

function New-StartInfo {
    $info = [Diagnostics.ProcessStartInfo]::new($program, $arguments)
    $info.UseShellExecute = $false
    $info.CreateNoWindow = $true
    $info.RedirectStandardOutput = $true
    $info.RedirectStandardError = $true
    # If the working directory is unavailable, the host is started in the current one.
    if ([IO.Directory]::Exists($cwd)) {
        $info.WorkingDirectory = $cwd
    } else {
        Write-WakeLog "Could not enter $cwd. Starting in $PWD instead."
    }
    $info.EnvironmentVariables.Clear()
    for ($index = 0; $index -lt $variableNames.Count; $index++) {
        $value = [string][Environment]::GetEnvironmentVariable("$aliasPrefix$index")
        $info.EnvironmentVariables[$variableNames[$index]] = $value
    }
    $info
}

# Runs the host until it exits, and returns a description of the result.
function Invoke-Host {
    $output = Open-Log $outputLog
    $errors = Open-Log $errorLog
    try {
        $process = [Diagnostics.Process]::Start((New-StartInfo))
        [Threading.Tasks.Task[]]$copies = @(
            $process.StandardOutput.BaseStream.CopyToAsync($output),
            $process.StandardError.BaseStream.CopyToAsync($errors)
        )
        $process.WaitForExit()
        # Bounded, since a child of the host may keep the pipes open.
        try { [void][Threading.Tasks.Task]::WaitAll($copies, 2000) } catch {}
        "exited with status $($process.ExitCode) during startup"
    } catch {
        "could not be started: $($_.Exception.GetBaseException().Message)"
    } finally {
        $output.Dispose()
        $errors.Dispose()
    }
}

# The new host deletes this file when it has started. A later restart may write another file at the same path.
function Test-HostStarted {
    try { [IO.File]::ReadAllLines($scriptPath)[0] -cne $signature } catch { $true }
}

# The old host's child processes are terminated with it, but its grandchildren are not. The worker also gets a hidden console of its own.
if ($args.Count -eq 0) {
    $powerShell = [Diagnostics.Process]::GetCurrentProcess().MainModule.FileName
    $worker = [Diagnostics.ProcessStartInfo]::new($powerShell, $workerArguments)
    $worker.UseShellExecute = $false
    $worker.CreateNoWindow = $true
    try {
        [void][Diagnostics.Process]::Start($worker)
    } catch {
        Write-WakeLog "FAILED: PowerShell could not be started: $($_.Exception.GetBaseException().Message)"
        exit 1
    }
    exit 0
}

Write-WakeLog "Restarting detached. Reason: $reason"
Wait-While { Test-OldHostRunning } "the old host (pid $oldPid) to exit"
for ($attempt = 1; ; $attempt++) {
    Wait-While { Test-PortInUse } "port $port to be free"
    Write-WakeLog "Starting the host, attempt $attempt of $maxAttempts."
    $outcome = Invoke-Host
    if (Test-HostStarted) { exit 0 }
    Write-WakeLog "The host $outcome."
    if ($attempt -ge $maxAttempts) { break }
    [Threading.Thread]::Sleep(1000 * $delaySeconds)
    # A user may have started the host during the delay.
    if (Test-HostStarted) { exit 0 }
}

Write-WakeLog "FAILED: the host did not start in $maxAttempts attempts. Its errors are in $errorLog."
Write-WakeLog "Fix the cause, then run this in ${cwd}: $command"
exit 1
