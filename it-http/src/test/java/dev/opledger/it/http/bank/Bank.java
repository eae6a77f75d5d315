package dev.opledger.it.http.bank;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.opledger.Effect;
import dev.opledger.spring.Idempotent;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.net.URI;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.context.ApplicationEventPublisher;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Import;
import org.springframework.dao.DataIntegrityViolationException;
import org.springframework.http.HttpStatus;
import org.springframework.http.ResponseEntity;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.security.access.AccessDeniedException;
import org.springframework.security.access.prepost.PreAuthorize;
import org.springframework.security.config.Customizer;
import org.springframework.security.config.annotation.method.configuration.EnableMethodSecurity;
import org.springframework.security.config.annotation.web.builders.HttpSecurity;
import org.springframework.security.core.userdetails.User;
import org.springframework.security.core.userdetails.UserDetailsService;
import org.springframework.security.web.SecurityFilterChain;
import org.springframework.stereotype.Controller;
import org.springframework.transaction.annotation.Propagation;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.transaction.event.TransactionalEventListener;
import org.springframework.transaction.interceptor.TransactionAspectSupport;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RequestMapping;
import org.springframework.web.bind.annotation.RequestPart;
import org.springframework.web.bind.annotation.ResponseBody;
import org.springframework.web.bind.annotation.ResponseStatus;
import org.springframework.web.context.request.async.AsyncRequestTimeoutException;
import org.springframework.web.context.request.async.DeferredResult;
import org.springframework.web.filter.ShallowEtagHeaderFilter;
import org.springframework.web.multipart.MultipartFile;
import org.springframework.web.server.ResponseStatusException;
import org.springframework.web.servlet.HandlerInterceptor;
import org.springframework.web.servlet.config.annotation.InterceptorRegistry;
import org.springframework.web.servlet.config.annotation.WebMvcConfigurer;
import org.springframework.web.servlet.mvc.support.RedirectAttributes;

/**
 * An ordinary MVC application with JPA, open-in-view and Spring Security. It runs with the starter
 * or without.
 */
@Configuration(proxyBeanMethods = false)
@EnableMethodSecurity
@Import({Bank.Endpoints.class, Bank.Desk.class})
public class Bank implements WebMvcConfigurer {
  public static final String TABLES =
      """
      CREATE TABLE account (name text PRIMARY KEY, version int DEFAULT 0, cents int CHECK (cents >= 0));
      CREATE TABLE account_notes (account_name text, notes text);
      CREATE TABLE audit (name text, what text);
      """;

  public static final Set<String> SUSPENDED = ConcurrentHashMap.newKeySet();

  public static final Map<String, DeferredResult<Object>> PENDING = new ConcurrentHashMap<>();

  public record Debit(int cents) {}

  public record Debited(String name) {}

  @SuppressWarnings("serial")
  public static class Declined extends Exception {}

  @Bean
  SecurityFilterChain security(HttpSecurity http) {
    return http.csrf(csrf -> csrf.disable())
        .httpBasic(Customizer.withDefaults())
        .authorizeHttpRequests(all -> all.anyRequest().authenticated())
        .build();
  }

  @Bean
  ShallowEtagHeaderFilter etags() {
    return new ShallowEtagHeaderFilter();
  }

  @Bean
  UserDetailsService users() {
    return name ->
        User.withUsername(name)
            .password("{noop}pw")
            .roles(SUSPENDED.contains(name) ? "NONE" : "TELLER")
            .build();
  }

  @Bean
  @SuppressWarnings("deprecation") // A real encoder would only slow the tests.
  org.springframework.security.crypto.password.PasswordEncoder passwords() {
    return new org.springframework.security.crypto.password.DelegatingPasswordEncoder(
        "noop",
        Map.of(
            "noop",
            org.springframework.security.crypto.password.NoOpPasswordEncoder.getInstance()));
  }

  @Override
  public void addInterceptors(InterceptorRegistry registry) {
    registry.addInterceptor(
        new HandlerInterceptor() {
          @Override
          public boolean preHandle(
              HttpServletRequest request, HttpServletResponse response, Object handler) {
            if (request.getHeader("X-Blocked") != null) {
              response.setStatus(451);
            }
            return request.getHeader("X-Blocked") == null;
          }
        });
  }

  public static class Desk {
    private final JdbcClient jdbc;

    Desk(JdbcClient jdbc) {
      this.jdbc = jdbc;
    }

    @Transactional(propagation = Propagation.REQUIRES_NEW)
    public void auditApart(String name, String what) {
      audit(name, what);
    }

    public void audit(String name, String what) {
      jdbc.sql("INSERT INTO audit VALUES (?, ?)").params(name, what).update();
    }

    /** It needs the row that the failed handler had locked. */
    @Transactional
    public void chargeFee(String name) {
      jdbc.sql("UPDATE account SET cents = cents - 1 WHERE name = ?").params(name).update();
    }

    @TransactionalEventListener
    @Transactional(propagation = Propagation.REQUIRES_NEW)
    public void sendReceipt(Debited event) {
      audit(
          event.name(),
          "receipt at "
              + jdbc.sql("SELECT cents FROM account WHERE name = ?")
                  .params(event.name())
                  .query(String.class)
                  .single());
    }
  }

  @Controller
  @RequestMapping("/{name}")
  public static class Endpoints {
    private final Accounts accounts;
    private final Desk desk;
    private final ApplicationEventPublisher events;
    @Autowired private HttpServletRequest injectedRequest;
    @Autowired private HttpServletResponse injectedResponse;

    Endpoints(Accounts accounts, Desk desk, ApplicationEventPublisher events) {
      this.accounts = accounts;
      this.desk = desk;
      this.events = events;
    }

    /**
     * The account is loaded as it is bound, before the claim, and its notes only as it is written.
     */
    @Idempotent(Effect.TRANSACTIONAL)
    @Transactional
    @PreAuthorize("hasRole('TELLER') and #debit.cents() != 13")
    @PostMapping("/debit")
    public ResponseEntity<Account> debit(
        @PathVariable("name") Account account, @RequestBody Debit debit) {
      account.cents -= debit.cents();
      events.publishEvent(new Debited(account.name));
      return ResponseEntity.created(URI.create("/debits/1")).body(account);
    }

    @Idempotent(Effect.TRANSACTIONAL)
    @PostMapping("/bare")
    @ResponseBody
    public Account bare(@PathVariable String name) {
      Account account = accounts.findById(name).orElseThrow();
      account.cents -= 10;
      return account;
    }

    @Idempotent(Effect.TRANSACTIONAL)
    @Transactional(rollbackFor = Declined.class)
    @PostMapping("/fail/{how}")
    @ResponseBody
    public String fail(@PathVariable("name") Account account, @PathVariable String how)
        throws Declined {
      account.cents -= 10;
      accounts.flush();
      desk.auditApart(account.name, "tried");
      events.publishEvent(new Debited(account.name));
      switch (how) {
        case "declined" -> throw new Declined();
        case "status" -> throw new ResponseStatusException(HttpStatus.NOT_FOUND, "no such payee");
        case "redirect" -> throw new UnsupportedOperationException();
        case "denied" -> throw new AccessDeniedException("no");
        case "marked" -> TransactionAspectSupport.currentTransactionStatus().setRollbackOnly();
        default -> throw new IllegalStateException("broken");
      }
      return "done";
    }

    @Idempotent(Effect.TRANSACTIONAL)
    @Transactional(noRollbackFor = Declined.class)
    @PostMapping("/pin")
    public void wrongPin(@PathVariable("name") Account account) throws Declined {
      account.cents -= 10;
      throw new Declined();
    }

    @Idempotent(Effect.TRANSACTIONAL)
    @Transactional
    @PostMapping("/form")
    public String form(
        @PathVariable("name") Account account, Debit debit, RedirectAttributes next) {
      account.cents -= debit.cents();
      next.addAttribute("left", account.cents);
      return "redirect:/receipt";
    }

    @Idempotent(Effect.EXTERNAL)
    @PostMapping("/upload")
    @ResponseBody
    @ResponseStatus(HttpStatus.ACCEPTED)
    public String upload(@PathVariable String name, @RequestPart MultipartFile file)
        throws IOException {
      desk.audit(name, new String(file.getBytes(), UTF_8));
      return file.getOriginalFilename();
    }

    @Idempotent(Effect.EXTERNAL)
    @PostMapping("/later/{how}")
    @ResponseBody
    public DeferredResult<Object> later(@PathVariable String name, @PathVariable String how) {
      DeferredResult<Object> result =
          how.equals("blank")
              ? new DeferredResult<>(1500L, ResponseEntity.ok().build())
              : new DeferredResult<>(how.startsWith("never") ? 50L : null);
      desk.audit(name, how);
      switch (how) {
        case "ready" -> result.setResult(new Debit(1));
        case "paid" -> new Thread(() -> result.setResult(new Debit(2))).start();
        case "status" ->
            new Thread(() -> result.setErrorResult(new ResponseStatusException(HttpStatus.GONE)))
                .start();
        case "denied" -> throw new AccessDeniedException("no");
        default -> PENDING.put(name, result);
      }
      return result;
    }

    @Idempotent(Effect.TRANSACTIONAL)
    @PostMapping("/injected")
    @ResponseBody
    public String injected() {
      injectedResponse.setStatus(402);
      injectedResponse.setHeader("X-Own", "1");
      return "short of " + injectedRequest.getParameter("cents");
    }

    @Idempotent(Effect.EXTERNAL)
    @PostMapping("/pay")
    @ResponseBody
    public Debit pay(@PathVariable String name) {
      desk.audit(name, "paid");
      return new Debit(1);
    }

    @ExceptionHandler(AsyncRequestTimeoutException.class)
    public ResponseEntity<String> timedOut(HttpServletRequest request) {
      return ResponseEntity.status(request.getRequestURI().endsWith("400") ? 400 : 503)
          .body("too slow");
    }

    @ExceptionHandler
    public ResponseEntity<Map<String, String>> declined(
        Declined declined, HttpServletRequest request) {
      desk.chargeFee(request.getRequestURI().split("/", -1)[1]);
      return ResponseEntity.status(402).body(Map.of("error", "declined"));
    }

    @ExceptionHandler(DataIntegrityViolationException.class)
    public ResponseEntity<String> overdrawn() {
      return ResponseEntity.status(422).body("overdrawn");
    }

    @ExceptionHandler(UnsupportedOperationException.class)
    public String sorry() {
      return "redirect:/sorry";
    }
  }
}
