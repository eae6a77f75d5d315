package com.example.shop;

import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;
import org.springframework.grpc.server.GlobalServerInterceptor;
import org.springframework.grpc.server.security.AuthenticationProcessInterceptor;
import org.springframework.grpc.server.security.GrpcSecurity;
import org.springframework.security.config.Customizer;
import org.springframework.security.config.annotation.web.builders.HttpSecurity;
import org.springframework.security.config.http.SessionCreationPolicy;
import org.springframework.security.core.userdetails.User;
import org.springframework.security.core.userdetails.UserDetailsService;
import org.springframework.security.web.SecurityFilterChain;

@SpringBootApplication
public class ShopApplication {
  public static void main(String[] args) {
    SpringApplication.run(ShopApplication.class, args);
  }

  @Bean
  @GlobalServerInterceptor
  AuthenticationProcessInterceptor grpcRules(GrpcSecurity grpc) throws Exception {
    return grpc.authorizeRequests(rules -> rules.allRequests().hasAuthority("ROLE_CUSTOMER"))
        .httpBasic(Customizer.withDefaults())
        .build();
  }

  /** There are no sessions, and the one endpoint takes only JSON, so it needs no CSRF token. */
  @Bean
  SecurityFilterChain httpRules(HttpSecurity http) {
    return http.authorizeHttpRequests(rules -> rules.anyRequest().hasRole("CUSTOMER"))
        .httpBasic(Customizer.withDefaults())
        .sessionManagement(
            sessions -> sessions.sessionCreationPolicy(SessionCreationPolicy.STATELESS))
        .csrf(csrf -> csrf.disable())
        .build();
  }

  /** In place of a real user store, every name is a customer, and all have one password. */
  @Bean
  UserDetailsService customers(@Value("${shop.password}") String password) {
    return name -> User.withUsername(name).password("{noop}" + password).roles("CUSTOMER").build();
  }
}
